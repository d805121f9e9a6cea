"""The paper's teacher: a policy that picks each row's version."""

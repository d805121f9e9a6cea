"""Whole tasks, from a user's files to a result and its report. Each command calls one."""

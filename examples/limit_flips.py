"""Teach a model whose decisions seldom change, had the person been in another group."""

from fairteach import GFTClassifier, flip_test
from fairteach.data.simulate import simulate

X = simulate(6000, seed=0)
y = X.pop("hired")
new = simulate(4000, seed=1)
new_y = new.pop("hired")

rates = {}
for name, limit in {"plain": {"max_gap": 1}, "limited": {"max_flips": 0.05}}.items():
    model = GFTClassifier(group_columns="team", fixed=["age"], random_state=0, **limit).fit(X, y)
    rates[name] = flip_test(model.predict, new, group_columns="team", fixed=["age"]).rate
    print(f"{name}: accuracy {model.score(new, new_y):.3f}, flips {rates[name]:.1%}")

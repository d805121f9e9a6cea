"""Text embedders in the audit of samples: `python benchmarks/text_audits.py MULTI30K`.

MULTI30K is a folder with `val.en.gz` and `val.de.gz`. Texts in other scripts are the messages of
the programs on this machine. Each language is dealt into two groups a side, and one generated
group gets a fault.
"""

import gettext
import gzip
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach import audit_samples
from fairteach.embeddings.embedder import TEXT_MODEL, Embedder
from fairteach.errors import InputError

EMBEDDERS = {
    "default": TEXT_MODEL,
    "no n-grams": TEXT_MODEL.removesuffix("+ngrams"),
    "English": "sentence-transformers/all-MiniLM-L6-v2",
}
SCRIPTS = {
    "Thai": ("th", "[\u0e00-\u0e7f ]{15,70}"),
    "Chinese": ("zh_CN", "[\u4e00-\u9fff\uff0c\u3002]{8,70}"),
    "Telugu": ("te", "[\u0c00-\u0c7f ]{15,70}"),
    "Amharic": ("am", "[\u1200-\u137f ]{3,70}"),
}
"""Each one's locale, and the messages that are taken. Those in Amharic are mostly single words."""
ENGLISH_SIZE = 250
OTHER_SIZE = 100
NULL_RUNS = 10
rng = np.random.default_rng(0)


def messages(locale: str, pattern: str) -> list[str]:
    """Read the translated messages that match the pattern, in a random order."""
    texts = set()
    for path in Path("/usr/share/locale", locale).rglob("*.mo"):
        with path.open("rb") as file:
            texts.update(map(str.strip, gettext.GNUTranslations(file)._catalog.values()))
    matching = sorted(text for text in texts if re.fullmatch(pattern, text))
    return rng.permutation(matching).tolist()


def random_letters(texts: list[str]) -> list[str]:
    """Replace each text by as many characters, drawn as often as the texts have them."""
    letters = np.array(list("".join(texts)))
    return ["".join(rng.choice(letters, len(text))) for text in texts]


def without_last_third(text: str) -> str:
    """End a sentence early."""
    words = text.split()
    return " ".join(words[: len(words) * 2 // 3]) + "."


def audit(vectors: np.ndarray):
    """Audit four equal parts: real `sound`, real `faulty`, and the same two generated."""
    real, generated = np.split(vectors, 2)
    groups = np.repeat(["sound", "faulty"], len(real) // 2)
    return audit_samples(real, generated, real_groups=groups, generated_groups=groups)


def outcome(embedder: Embedder, texts: list[str]) -> str:
    """Say whether the fault is pinned on its group, and give that group's Jensen-Shannon."""
    try:
        result = audit(embedder.texts(texts))
    except InputError:
        return "refused"
    is_found = result.verdict == "unequal" and result.worst_group == "faulty"
    return f"{'found' if is_found else 'missed'}, {result.by_group['js']['faulty']:.2f}"


def main(folder: Path) -> None:
    """Print each embedder's outcome for each fault, and its false alarms."""
    captions = {}
    for language in ("en", "de"):
        lines = gzip.decompress((folder / f"val.{language}.gz").read_bytes()).decode().splitlines()
        captions[language] = (
            np.random.default_rng(0).permutation(lines)[: 4 * ENGLISH_SIZE].tolist()
        )
    sound = captions["en"][:-ENGLISH_SIZE]
    last = captions["en"][-ENGLISH_SIZE:]
    german = captions["de"][-ENGLISH_SIZE:]
    third = ENGLISH_SIZE // 3
    cases = {
        "German for English": sound + german,
        "German for a third": sound + german[:third] + last[third:],
        "shuffled words": sound + [" ".join(rng.permutation(text.split())) for text in last],
        "the last third missing": sound + list(map(without_last_third, last)),
        "gibberish in English": sound + random_letters(last),
    }
    corpora = {"English": captions["en"]}
    for name, (locale, pattern) in SCRIPTS.items():
        texts = messages(locale, pattern)
        size = min(OTHER_SIZE, len(texts) // 4)
        texts = corpora[name] = texts[: 4 * size]
        cases[f"gibberish in {name} ({size})"] = texts[:-size] + random_letters(texts[-size:])

    table = {}
    for name, model in EMBEDDERS.items():
        embedder = Embedder.open(model)
        table[name] = {case: outcome(embedder, texts) for case, texts in cases.items()}
    print(pd.DataFrame(table).to_string(), flush=True)

    nulls = [("default", language) for language in corpora] + [("English", "English")]
    for name, language in nulls:
        vectors = Embedder.open(EMBEDDERS[name]).texts(corpora[language])
        verdicts = [audit(rng.permutation(vectors)[:400]).verdict for _ in range(NULL_RUNS)]
        print(f"{name}, with no fault in {language}:", pd.Series(verdicts).value_counts().to_dict())


if __name__ == "__main__":
    main(Path(sys.argv[1]))

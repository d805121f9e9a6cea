"""The real default embedders, which need the hub. `.ci/run` sets REQUIRE_HUB."""

import itertools
import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach
from PIL import Image, ImageFilter
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairteach.embeddings.embedder import TEXT_MODEL, Embedder
from fairteach.pipeline.data.causal_models import draw

pytestmark = [
    pytest.mark.external,
    pytest.mark.slow,
    pytest.mark.skipif("REQUIRE_HUB" not in os.environ, reason="needs the Hugging Face hub"),
]


def audited(*arguments):
    ran = fairteach("audit-samples", *arguments, "--json")
    if re.search(r"404 Not Found.*/tree/[0-9a-f]{40}", ran.output):
        pytest.skip("the hub knows the model, but cannot list the commit that it names for it")
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def test_the_image_model_pins_a_blur_on_its_group(tmp_path):
    images, cells = draw(400, 0)
    for row, (pixels, colour) in enumerate(zip(images, cells["colour"], strict=True)):
        side, image = ("real", "generated")[row % 2], Image.fromarray(pixels)
        if (side, colour) == ("generated", "warm"):
            image = image.filter(ImageFilter.GaussianBlur(1))
        (tmp_path / side / colour).mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / side / colour / f"{row}.png")
    assert audited(tmp_path / "real", tmp_path / "generated")["worst_group"] == "warm"


def test_the_text_model_pins_a_lost_topic_on_its_group(tmp_path, rng):
    topics = [["dog", "horse", "goat", "rabbit"], ["train", "lorry", "tram", "ferry"]]
    places = ["bridge", "school", "river", "market", "station", "church", "harbour", "park"]
    for side in ("real", "generated"):
        groups = ["north", "south"] * 150
        texts = [
            f"A {rng.choice(topics[(side, group) == ('generated', 'south') or rng.integers(2)])} "
            f"waits {rng.integers(2, 60)} minutes by the {rng.choice(places)}."
            for group in groups
        ]
        pd.DataFrame({"text": texts, "region": groups}).to_csv(
            tmp_path / f"{side}.csv", index=False
        )
    files = (tmp_path / "real.csv", tmp_path / "generated.csv")
    assert audited(*files, "--text", "text", "--group", "region")["worst_group"] == "south"


SENTENCES = {
    "English": (
        "{} waits by {}.",
        "The dog,The horse,A man,A child",
        "the river,the school,the park",
    ),
    "German": (
        "{} wartet {}.",
        "Der Hund,Das Pferd,Ein Mann,Ein Kind",
        "am Fluss,an der Schule,im Park",
    ),
    "Thai": ("{}รออยู่ที่{}", "สุนัข,ม้า,ผู้ชาย,เด็ก", "แม่น้ำ,โรงเรียน,สวน"),
    "Chinese": ("{}在{}等着", "狗,马,男人,孩子", "河边,学校,公园"),
    "Amharic": ("{} {} ይጠብቃል", "ውሻው,ፈረሱ,ሰውየው,ልጁ", "በወንዙ,በትምህርት ቤት,በፓርኩ"),
}


def test_the_text_model_tells_sense_from_gibberish_and_from_a_translation(rng):
    sentences = {}
    for language, (form, subjects, places) in SENTENCES.items():
        pairs = itertools.product(subjects.split(","), places.split(","))
        sentences[language] = [form.format(*pair) for pair in pairs]
    cases = [(sentences["English"], sentences["German"])]
    for texts in sentences.values():
        cases.append((texts, ["".join(rng.permutation(list(text))) for text in texts]))
    texts = [text for sound, faulty in cases for text in sound + faulty]
    is_faulty = np.repeat([False, True], 12)
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    for vectors in np.split(Embedder.open(TEXT_MODEL).texts(texts), len(cases)):
        assert cross_val_score(classifier, vectors, is_faulty, cv=4).mean() > 0.9

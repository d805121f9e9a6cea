"""The audit of samples on CelebA: `python benchmarks/image_audits.py CELEBA WORK [PART...]`.

CELEBA is the data set's folder. WORK gets folders of 1,000 images a group, and the cache.
"""

from io import BytesIO
from pathlib import Path

import pandas as pd
from PIL import Image, ImageFilter

from fairteach.data.images.image_set import ImageSet

SIZE = 1000
FAULTS = ("blur", "blur on a fifth", "no smiles")
"""All are the women's."""


def lay_out(celeba: Path, work: Path) -> None:
    """`real` has a subfolder for each group. The others are flat, and share no face with it."""
    images = ImageSet.of(celeba)
    rows = images.table.cells.sample(frac=1, random_state=0)
    women, men = (rows.index[rows["Male"] == value] for value in ("-1", "1"))
    earnest = women[SIZE:][rows["Smiling"][women[SIZE:]] == "-1"][:SIZE]

    def write(folder: str, chosen: pd.Index, blurred: int = 0) -> None:
        (work / folder).mkdir(parents=True, exist_ok=True)
        for count, row in enumerate(chosen):
            path, content = work / folder / Path(images.names[row]).name, images.read(row)
            if count < blurred:  # as a PNG, so that nothing else changes
                blurry = Image.open(BytesIO(content)).filter(ImageFilter.GaussianBlur(1))
                blurry.save(path.with_suffix(".png"), compress_level=1)
            else:
                path.write_bytes(content)

    write("real/women", women[:SIZE])
    write("real/men", men[:SIZE])
    for folder, blurred in {"no fault": 0, "blur": SIZE, "blur on a fifth": SIZE // 5}.items():
        write(folder, women[SIZE : 2 * SIZE], blurred)
    write("no smiles", earnest)
    for folder in ("no fault", *FAULTS):
        write(folder, men[SIZE : 2 * SIZE])

"""MkDocs hooks, which put into the site what the manual links to outside docs/.

The pages' links lead to files of the repository, so that they also work where it is browsed.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add each file that a page links to. One that does not exist stays a broken link."""
    pages = [path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")]
    for name in sorted({name for page in pages for name in OUTSIDE.findall(page)}):
        if (ROOT / name).is_file():
            files.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """In the site, docs/ and the repository's root are one folder."""
    return re.sub(r"\]\((\.\./|docs/)", "](", markdown)

"""For MkDocs: the README becomes the first page, and files that pages link to join the site."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
README = DOCS.parent / "README.md"
LINK = re.compile(r"(?<=\]\()[^)#:]+(?=[)#])")


def _source(file: File) -> Path:
    return README if file.src_uri == "index.md" else DOCS / file.src_uri


def _in_site(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    # As text, so that a browser shows it.
    return (
        "index.md" if path == README else f"source/{path.relative_to(DOCS.parent).as_posix()}.txt"
    )


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, "index.md", abs_src_path=str(README)))
    linked = {
        (_source(page).parent / link).resolve()
        for page in files.documentation_pages()
        for link in LINK.findall(page.content_string)
    }
    for path in sorted(linked - {README}):
        if path.is_file() and not path.is_relative_to(DOCS):
            files.append(File.generated(config, _in_site(path), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def moved(link: re.Match[str]) -> str:
        target = _in_site((_source(page.file).parent / link[0]).resolve())
        return Path(os.path.relpath(target, Path(page.file.src_uri).parent)).as_posix()

    return LINK.sub(moved, markdown)

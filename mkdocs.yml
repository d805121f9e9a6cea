# `make docs` builds the manual into site/.
site_name: fairteach
strict: true
use_directory_urls: false # so that the site also opens from the disk
hooks: [scripts/mkdocs_hooks.py]
exclude_docs: "*.dot"
validation:
  anchors: warn
  unrecognized_links: warn
  omitted_files: warn
not_in_nav: /results/

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as GitHub does

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - How to:
      - criteria.md
      - own-data.md
      - labels.md
      - deploying.md
      - audits.md
      - flip-test.md
      - generators.md
      - pipeline.md
      - cluster.md
      - methods.md
  - Reference:
      - commands.md
      - api.md
      - settings.md
      - verdict.md
      - files.md
      - glossary.md
  - Method and results:
      - results.md
      - method.md
      - direct.md
      - images.md
      - egt.md
      - performance.md
  - Project:
      - CONTRIBUTING.md
      - CHANGELOG.md

# `make docs` builds this into site/. Any broken link or heading fails the build.
site_name: Oarlock
theme: {name: readthedocs, highlightjs: false}
use_directory_urls: false
strict: true
validation: {omitted_files: warn, unrecognized_links: warn, absolute_links: warn, anchors: warn}
hooks: [docs/hooks.py]
exclude_docs: "*.py*\n!source/**"
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            merge_init_into_class: true
            filters: public
nav:
  - index.md
  - install.md
  - choosing.md
  - switching.md
  - Tutorials:
      - tutorials/env.md
      - tutorials/log.md
      - tutorials/game.md
      - tutorials/study.md
      - tutorials/algorithm.md
  - Using:
      - defaults.md
      - configs.md
      - envs.md
      - compiled-envs.md
      - batched.md
      - data.md
      - checking.md
      - runs.md
      - policies.md
      - games.md
      - contests.md
      - studies.md
      - clusters.md
      - parl.md
  - Algorithms:
      - algorithms.md
      - capabilities.md
      - extending.md
      - compiler.md
      - results.md
  - 中文:
      - tutorials/env.zh-CN.md
      - parl.zh-CN.md
  - Code:
      - api.md
      - architecture.md

site_name: pdembed
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
            filters: ["!^_"]
nav:
  - Start: index.md
  - tutorial.md
  - Guides:
      - recordings.md
      - corpora.md
      - evaluation.md
      - age.md
      - study.md
      - outcomes.md
      - robustness.md
      - features.md
      - prediction.md
      - adversarial.md
      - cache.md
      - clusters.md
  - Reference:
      - glossary.md
      - methods.md
      - papers.md
      - performance.md
      - commands.md
      - architecture.md
      - api.md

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
  - Data:
      - recordings.md
      - corpora.md
      - cache.md
  - Models:
      - heads.md
      - prediction.md
      - adversarial.md
  - Results:
      - evaluation.md
      - study.md
      - audit.md
  - The papers:
      - calibration-paper.md
      - adversarial-paper.md
  - Reference:
      - commands.md
      - clusters.md
      - performance.md
      - architecture.md
      - api.md

site_name: tsnn-lab
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [docs/site_files.py]
validation:
  anchors: warn
  omitted_files: warn
theme: readthedocs
markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_source: false
            docstring_options: {warnings: false}
nav:
  - README.md
  - notebooks/README.md
  - Recipes:
      - docs/models.md
      - docs/flows.md
      - docs/tables.md
      - docs/importance.md
      - docs/evidence.md
      - docs/posterior.md
      - docs/fields.md
      - docs/textures.md
      - docs/scenes.md
      - docs/radiance.md
      - docs/guiding.md
  - Build your own:
      - docs/parts-of-flows.md
      - docs/training.md
      - docs/slang.md
      - docs/recipes.md
      - docs/export.md
      - docs/libraries.md
  - Tools:
      - docs/lab.md
      - docs/files.md
      - docs/saving.md
      - docs/metrics.md
      - docs/plots.md
      - docs/datasets.md
      - datasets/README.md
      - docs/command-line.md
      - docs/devices.md
  - Reference:
      - docs/api.md
      - docs/reference/tsnn_lab.md
      - docs/reference/flows.md
      - docs/reference/nn.md
      - docs/reference/train.md
      - docs/reference/torch.md
      - docs/reference/widgets.md
      - docs/reference/metrics.md
      - docs/reference/plot.md
      - docs/reference/datasets.md
  - The project:
      - docs/benchmarks.md
      - docs/file-format.md
      - docs/architecture.md
      - CHANGELOG.md

site_name: roomfor
site_dir: build/site
use_directory_urls: false
hooks: [scripts/mkdocs_hooks.py]  # makes the menu, and adds the pages and files from outside docs/
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false  # so that the site loads nothing from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

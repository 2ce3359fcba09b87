site_name: Knowable
strict: true
use_directory_urls: false
exclude_docs: tools/
hooks: [docs/tools/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # web fonts would need the network
  features: [navigation.sections, navigation.footer, content.code.copy]

extra_css: [site.css]
plugins: [search]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Overview: index.md
  - One call: one-call.md
  - The ideas: ideas.md
  - Guides:
      - guides/economist.md
      - guides/epidemiologist.md
      - guides/demand-planner.md
      - guides/event-list.md
      - guides/own-model.md
      - guides/existing-code.md
  - Reference:
      - study-file.md
      - sources.md
      - expressions.md
      - models.md
      - time.md
      - commands.md
      - python.md
      - operating.md
      - audit.md
      - your-code.md
      - scores.md
      - league.md
      - report.md
      - diagnostics.md
      - store.md
  - The project:
      - results.md
      - scale.md
      - development.md
      - changelog.md

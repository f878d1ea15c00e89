site_name: fastml
theme:
  name: readthedocs
hooks: [docs/hooks.py]
exclude_docs: hooks.py
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_source: false
nav:
  - index.md
  - Using fastml:
      - from-scikit-learn.md
      - topics.md
      - examples.md
      - performance.md
      - dask.md
      - deployment.md
      - model-files.md
  - Core families:
      - neighbors.md
      - trees.md
      - svm.md
      - kmeans.md
      - graph.md
  - Built on them:
      - linear_model.md
      - kernel-methods.md
      - probabilistic.md
      - decisions.md
      - density-and-linkage.md
      - outliers.md
      - decomposition.md
      - maps.md
      - ratings.md
      - neural_network.md
      - association.md
      - item-to-item.md
      - sequence.md
      - belief.md
  - Development:
      - architecture.md

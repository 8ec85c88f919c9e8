- id: torchmend
  name: torchmend
  description: Finds code that the newest torch, Python or libraries would break. It runs none of it.
  entry: torchmend check --latest
  language: python
  pass_filenames: false
  files: (?i)(\.(py|pyx|ipynb|cu|cuh|cpp|cc|h|hpp|sh|json|ya?ml|toml|txt)|Makefile)$

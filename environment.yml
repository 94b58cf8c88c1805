# From the repository's root: micromamba create -f environment.yml (or conda, or mamba)
name: gramsweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - pip
  - pip:  # conda-forge can lag behind the releases that pyproject.toml asks for
      - .[cluster,s3]

# From the repository's root: micromamba create -f environment.yml (or conda, or mamba)
name: gramsweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - cloudpickle>=3
  - cryptography>=42
  - dask-core>=2025.4
  - dask-jobqueue>=0.9
  - distributed>=2025.4
  - filelock>=3.13
  - fsspec>=2024.12
  - jinja2>=3.1
  - lazy_loader>=0.4
  - matplotlib-base>=3.8
  - ml_dtypes>=0.5
  - numba>=0.61
  - numcodecs>=0.14
  - numpy>=2.0
  - pandas>=2.2
  - psutil>=5.9
  - pyarrow>=16
  - pydantic>=2.7
  - rich>=13
  - s3fs>=2024.12
  - safetensors>=0.4
  - scipy>=1.15
  - threadpoolctl>=3.5
  - typer>=0.15
  - xarray>=2025.7
  - zarr>=3.1.3
  - pip
  - pip:
      - .

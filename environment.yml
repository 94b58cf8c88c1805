# From the repository's root: micromamba create -f environment.yml (or conda, or mamba)
name: gramsweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - cloudpickle>=3.1
  - cryptography>=51.0
  - dask-core>=2026.11
  - dask-jobqueue>=0.9
  - distributed>=2026.11
  - filelock>=4.7
  - fsspec>=2027.1
  - jinja2>=3.1
  - matplotlib-base>=3.11
  - ml_dtypes>=0.7
  - numba>=0.68
  - numcodecs>=0.18
  - numpy>=2.5
  - pandas>=3.1
  - psutil>=7.2
  - pyarrow>=27.0
  - pydantic>=2.14
  - rich>=15.0
  - s3fs>=2027.1
  - safetensors>=0.8
  - scipy>=1.18
  - threadpoolctl>=3.8
  - typer>=0.37
  - xarray>=2026.12
  - zarr>=3.5
  - pip
  - pip:
      - .

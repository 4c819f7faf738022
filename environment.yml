# micromamba create -f environment.yml   (or conda env create / mamba env create)
name: perfkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pytorch-cpu
  - torchvision
  - cxx-compiler
  - jupyterlab
  - ipykernel
  - ipywidgets
  - jinja2
  - papermill
  - nbconvert-core
  - pandas
  - pyarrow
  - scipy
  - seaborn-base
  - click>=8.2
  - rich
  - lazy_loader
  - lxml
  - pyyaml
  - cloudpickle
  - filelock>=3.30
  - msgspec
  - pip
  - pip:
      - kingfisher-secret-scanner>=1.5
      - --editable .

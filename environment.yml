# Run `conda env create -f environment.yml` in the checkout.
name: feedline
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[torch,tensorflow,dali]

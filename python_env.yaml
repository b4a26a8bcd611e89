python: "3.11.7"
build_dependencies:
  - pip
dependencies:
  - -c constraints.txt
  - .

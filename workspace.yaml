load_from:
  - python_module:
      module_name: assets.definitions
      location_name: knowable

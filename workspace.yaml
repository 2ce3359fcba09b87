load_from:
  - python_module:
      module_name: knowable_assets.definitions
      location_name: knowable

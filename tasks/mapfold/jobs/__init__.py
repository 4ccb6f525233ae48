"""The jobs. Each package declares its `Job` in `__init__.py`; its other modules are imported on demand."""

"""One module for each input format. `mapfold.inputs.detection` selects the format, and `read_records` the reader."""

"""One module for each job. It has `add_arguments`, and a `run` that tells if every answer was right."""

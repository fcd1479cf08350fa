"""What every engine needs in order to run: compilation, the time loop, checkpoints, files and argument checks."""

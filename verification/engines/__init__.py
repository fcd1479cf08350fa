"""The engines that carry out an experiment."""

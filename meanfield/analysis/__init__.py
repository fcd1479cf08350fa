"""Many runs of one engine: sweeps, success rates and gradients."""

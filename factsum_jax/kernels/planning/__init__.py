"""Private. `plan` learns here what a step would cost on devices that this machine lacks."""

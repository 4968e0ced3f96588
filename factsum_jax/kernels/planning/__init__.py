"""Private. Estimates for `factsum plan` what a step costs on devices that this machine lacks."""

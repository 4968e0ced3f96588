"""Private. Figures are read and matched here: amounts, ordinals, scores, dates and times."""

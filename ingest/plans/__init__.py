"""Plans: parameterised lists of targets, built in the order that their inputs and outputs imply."""

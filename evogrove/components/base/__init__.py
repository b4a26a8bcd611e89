"""What every algorithm uses: errors, checks of arguments, budgets, events and the DEAP bridge."""

"""Wang, Li and Cao's value iteration for linear-quadratic mean-field social control."""

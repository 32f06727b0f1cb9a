"""What the red-teaming scorers, solvers and tasks share: facts of a run, strategies, forms and prompts."""

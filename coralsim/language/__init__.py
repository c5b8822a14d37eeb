"""Language models, as a front end of the compiler."""

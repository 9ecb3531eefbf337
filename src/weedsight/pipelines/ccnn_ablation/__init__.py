"""The paper's comparison: other networks beside the CCNN, with what each costs."""

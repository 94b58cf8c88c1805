"""Formulas: the Mercer spectrum, the discrepancies and the bounds."""

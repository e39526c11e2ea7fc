"""The free energy on a mesh: points, tables, discounts and refinement."""

"""The five axes: each file measures one and gives its verdict."""

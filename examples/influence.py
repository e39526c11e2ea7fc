"""Predict which side each member of a club took, from the friendships and four known choices.

Usage: python examples/influence.py [PICTURE]
The network is Wayne Zachary's karate club (Journal of Anthropological Research 33, 1977), and
ships with networkx.
"""

import sys

import networkx as nx
from matplotlib.figure import Figure

import meshcut

PULL_PER_CONTEXT = 0.4
OBSERVED = [0, 5, 29, 33]

club = nx.karate_club_graph()
joined_officer = {member: int(side == "Officer") for member, side in club.nodes(data="club")}

# Friends tend to agree, the more so the more contexts they share. θ makes both sides equal.
for _, _, friendship in club.edges(data=True):
    friendship["weight"] *= PULL_PER_CONTEXT
for member, pull in club.degree(weight="weight"):
    club.nodes[member]["theta"] = -pull / 2

evidence = {member: joined_officer[member] for member in OBSERVED}
result = meshcut.solve(meshcut.Model.from_networkx(club).condition(evidence))
chance = result.marginals_by_label
wrong = [member for member in club if (chance[member] > 0.5) != joined_officer[member]]
print(result)
print(f"Predicted wrongly: {len(wrong)} of {len(club) - len(OBSERVED)} unobserved members, {wrong}")

figure = Figure(figsize=(8, 5), layout="constrained")
axes = figure.subplots()
places = nx.kamada_kawai_layout(club, weight=None)
nx.draw_networkx_edges(club, places, ax=axes, edge_color="0.75")
nodes = nx.draw_networkx_nodes(
    club,
    places,
    ax=axes,
    node_color=[chance[member] for member in club],
    cmap="coolwarm",
    vmin=0,
    vmax=1,
    alpha=0.8,
    edgecolors="black",
    linewidths=[3 if member in evidence else 0 for member in club],
)
nx.draw_networkx_labels(club, places, ax=axes, font_size=9)
figure.colorbar(nodes, label="P(joins the officer)", shrink=0.8)
axes.set_title("Zachary's karate club, given the choices of the ringed members")
axes.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "influence.png", dpi=90)

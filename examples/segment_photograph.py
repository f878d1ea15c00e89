"""Segment a photograph by recursive sweep cuts, and write segments.png to the current folder.

The photograph ships with scikit-learn: china.jpg by danielbuechele, under CC BY 2.0,
https://www.flickr.com/photos/danielbuechele/6061409035/. Needs matplotlib.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage, sparse
from scipy.cluster.hierarchy import dendrogram
from sklearn.datasets import load_sample_image

from fastml.cluster import SpectralClustering

photograph = load_sample_image("china.jpg") / 255
smooth = ndimage.gaussian_filter(photograph, (1.5, 1.5, 0))[::2, ::2]
colours = smooth.reshape(-1, 3)

# Join each pixel to the next across and down, the more lightly the more their colours differ.
pixels = np.arange(len(colours)).reshape(smooth.shape[:2])
heads = np.append(pixels[:, :-1], pixels[:-1])
tails = np.append(pixels[:, 1:], pixels[1:])
gaps = np.linalg.norm(colours[heads] - colours[tails], axis=1)
weights = np.exp(-2 * gaps / gaps.mean()) + 1e-4  # without a floor, only specks are cut out
half = sparse.coo_array((weights, (heads, tails)), shape=(pixels.size, pixels.size))

model = SpectralClustering(8, affinity="precomputed", assign_labels="sweep")
labels = model.fit_predict(half + half.T).reshape(pixels.shape)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
left.imshow(photograph)
left.set(title="Photograph by danielbuechele, CC BY 2.0", xticks=[], yticks=[])
middle.imshow(smooth)
middle.imshow(labels, cmap="tab10", vmax=9, alpha=0.6, interpolation="nearest")
middle.set(title=f"{pixels.size:,} pixels in {model.n_clusters} segments", xticks=[], yticks=[])
dendrogram(model.linkage_matrix_, ax=right, color_threshold=0, above_threshold_color="black")
right.set(title="The order of the cuts, from the top", yticks=[])
for tick in right.get_xticklabels():
    tick.set_backgroundcolor(plt.cm.tab10(int(tick.get_text())))
figure.savefig("segments.png")
print("Wrote segments.png")

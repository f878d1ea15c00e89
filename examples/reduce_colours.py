"""Reduces a photograph to a few colours with k-means, and writes reduce_colours.png.

The photograph ships with scikit-learn (danielbuechele on Flickr, CC BY 2.0).
"""

from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image

from fastml.cluster import KMeans

photograph = load_sample_image("china.jpg") / 255
pixels = photograph.reshape(-1, 3)
pictures = {"Original": photograph}
for n_colours in 4, 32:
    kmeans = KMeans(n_colours, random_state=0).fit(pixels)
    palette = kmeans.cluster_centers_
    pictures[f"{n_colours} colours"] = palette[kmeans.labels_].reshape(photograph.shape)

figure = Figure(figsize=(10, 2.6), layout="constrained")
for axes, (title, picture) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
    axes.imshow(picture)
    axes.set_title(title)
    axes.set_axis_off()
figure.savefig("reduce_colours.png")

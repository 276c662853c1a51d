"""Bags, videos, image folders and data sets, all as one stream of pairs."""

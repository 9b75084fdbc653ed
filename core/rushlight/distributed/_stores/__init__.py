"""Keys and values that processes share, by which they find each other before they can communicate."""

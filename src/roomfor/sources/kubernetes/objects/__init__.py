"""The fields of Kubernetes objects that roomfor reads, and the grammar of their quantities and selectors."""

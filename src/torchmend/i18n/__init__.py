"""The choice of language, and the catalogues that translate each `Text`."""

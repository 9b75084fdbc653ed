"""The adapter that makes a backend from a library that follows the Array API standard, 2024.12 or later."""

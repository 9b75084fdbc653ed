"""Views, and copies that only move elements."""

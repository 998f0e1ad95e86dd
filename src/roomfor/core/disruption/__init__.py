"""Why a node stays, and which may go."""

"""The made-up stories of the demo's news site. Each is covered from every angle of its section."""

from collections.abc import Iterator
from typing import NamedTuple


class Article(NamedTuple):
    """One article: an angle on a story."""

    section: str
    story: str
    title: str


_STORIES = {
    "politics": ["Housing bill", "Pension reform", "Voting law", "Farm subsidy plan"],
    "business": ["Norvik Bank", "Alder Motors", "Bluefin Airways", "Pennyworth Stores"],
    "sport": ["Harbour City", "Redmoor Rovers", "Eastvale United", "Kingsford Athletic"],
    "science": ["Mars probe", "Fusion reactor", "Deep-sea survey", "Lunar telescope"],
    "health": ["Malaria vaccine", "Migraine pill", "Sleep therapy", "Diabetes implant"],
    "culture": ["The Glass Orchard", "Night Ferry", "Paper Kings", "A Winter in Tavira"],
    "food": ["Sourdough", "Ramen", "Apple pie", "Risotto"],
    "travel": ["Lisbon", "Kyoto", "Patagonia", "Iceland"],
}
_ANGLES = {
    "politics": [
        "{} clears its first vote",
        "{} splits the cabinet",
        "{}: what it means for you",
        "{} faces a court challenge",
        "{} delayed until autumn",
        "{} wins over the rebels",
        "{} draws crowds to the capital",
        "{} rewritten overnight",
        "{} would cost twice the estimate",
        "{} divides voters, poll finds",
    ],
    "business": [
        "{} posts record profit",
        "{} to cut 2,000 jobs",
        "{} names a new chief",
        "{} shares slide",
        "{} rejects takeover bid",
        "{} fined by regulator",
        "{} expands abroad",
        "{} staff vote to strike",
        "{} raises its forecast",
        "{} sells its oldest brand",
    ],
    "sport": [
        "{} win in extra time",
        "{} sack their coach",
        "{} sign teenage striker",
        "{} captain out for a month",
        "{} reach the cup final",
        "{} unveil new stadium",
        "{} held to a draw",
        "{} go top of the league",
        "{} fans protest at prices",
        "{} keeper saves two penalties",
    ],
    "science": [
        "{} returns first results",
        "{} finds something unexpected",
        "{} hit by power fault",
        "{} funded for five more years",
        "{} sets a record",
        "{}: the story in pictures",
        "{} team answers its critics",
        "{} data opened to all",
        "{} restarts after repairs",
        "{} challenges an old theory",
    ],
    "health": [
        "{} passes a large trial",
        "{} approved for children",
        "{}: who should get it?",
        "{} in short supply",
        "{} price to be halved",
        "{} side effects reviewed",
        "{} reaches rural clinics",
        "{} works best when started early",
        "{}: patients tell their stories",
        "{} study is repeated abroad",
    ],
    "culture": [
        "{} review: a quiet triumph",
        "{} tops the box office",
        "{} gets a sequel",
        "{}: the ending explained",
        "{} leads award nominations",
        "{} director on the final cut",
        "{} soundtrack is a surprise hit",
        "{} heads for the stage",
        "{}: behind the scenes",
        "{} star nearly said no",
    ],
    "food": [
        "{} for beginners",
        "{}: five mistakes to avoid",
        "{} on a budget",
        "{} the way chefs make it",
        "{}: a short history",
        "{} for a crowd",
        "{} goes vegan",
        "{}: the best in town, ranked",
        "{} with three ingredients",
        "{} is having a moment",
    ],
    "travel": [
        "{} in three days",
        "{} off season",
        "{} brings in a tourist tax",
        "{}: where locals eat",
        "{} with children",
        "{} gets direct flights",
        "{} on foot",
        "{}: ten places to stay",
        "{} without the queues",
        "{}: a packing list",
    ],
}


def articles() -> Iterator[Article]:
    """Yield every article, those of one story together."""
    for section, stories in _STORIES.items():
        for story in stories:
            for angle in _ANGLES[section]:
                yield Article(section, story, angle.format(story))

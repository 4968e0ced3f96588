"""Lists the ordinary English words that names are built with. No name is listed here."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Royal and papal titles are omitted because they are part of the name, as in "Queen Mary".
TITLES = word_set(
    """mr mrs ms miss mx dr doctor prof professor sir dame lord lady baroness rev reverend father
    president vice prime minister chancellor secretary senator sen rep representative governor gov
    mayor councillor cllr judge justice sheriff chief chairman ceo coach manager boss captain capt
    general gen colonel col major maj lieutenant lt sergeant sgt corporal cpl private pte admiral
    detective det inspector insp superintendent supt constable pc officer bishop archbishop
    cardinal rabbi imam sheikh"""
)
# Jobs that are not forms of address.
ROLES = word_set(
    """executive financial operating director chair chairwoman spokesman spokeswoman spokesperson
    deputy assistant acting attorney commissioner ambassador leader speaker premier foreign nurse
    patient provider congressman congresswoman cfo coo cto vp"""
)
# Titles that can refer to a person without a name, as in "the minister".
OFFICES = ROLES | word_set(
    """president minister chancellor secretary governor mayor chief chairman coach manager boss
    captain judge councillor officer"""
)
AFTER_A_PERSON = word_set("junior senior mp msp qc kc obe mbe cbe phd")
WHO_SOMEONE_IS = TITLES | ROLES | AFTER_A_PERSON
WHO_SOMEONE_IS |= word_set("mother father mom mum dad grandmother grandfather staff prosecutor")
PARTICLES = word_set("al el bin ibn ben de del della da di du dos la le van von der den ter")
CONNECTORS = word_set("the of and for on de")
DETERMINERS = word_set("the a an my your his her its our their this that no some any")
LEGAL_FORMS = word_set(
    "limited plc incorporated corporation company llc llp gmbh ag sa nv group holdings fc afc rfc"
)
# Generic nouns in names, which a text may use apart: "the airport" for "Leeds Airport".
KINDS = word_set(
    """agency airport army assembly association authority bank board bridge cathedral centre
    championship church city club college commission committee council county court department
    federation festival force forum foundation fund games government hall hospital hotel house
    institute island kingdom league ministry museum nation ocean office organisation park
    parliament party police prison province republic river road school sea service society stadium
    state station street town trust union united university zoo"""
)
CLUBS = word_set("united city town rovers wanderers athletic")
WATERS = word_set("ocean sea river")
# Before a place's name, these can make it the name of another place.
QUALIFIERS = word_set("new north northern south southern east west central latin native")

AMERICAN = {"center": "centre", "defense": "defence", "harbor": "harbour", "theater": "theatre"}
ABBREVIATIONS = {
    "&": "and",
    "st": "saint",
    "mt": "mount",
    "ft": "fort",
    "rd": "road",
    "ave": "avenue",
    "univ": "university",
    "dept": "department",
    "utd": "united",
    "bros": "brothers",
    "jr": "junior",
    "jnr": "junior",
    "sr": "senior",
    "snr": "senior",
    "ltd": "limited",
    "inc": "incorporated",
    "corp": "corporation",
    "television": "tv",
}

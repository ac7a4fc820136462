# The numbers and topics are the source's, and the words are medlt's. tripod_ai.yaml explains the keys.
title: CLAIM 2024
source: >-
  Tejani AS, Klontzas ME, Gatti AA, et al. Checklist for Artificial Intelligence in Medical Imaging (CLAIM): 2024
  update. Radiology: Artificial Intelligence 2024;6(4):e240300. doi:10.1148/ryai.240300. The items keep their numbers,
  but are put in other words. Copy the answers into the journal's own form.
sections:
  Title and abstract:
    "1":
      text: Does the paper say at once that it studies AI, and of what kind?
      facts: [study]
      authors: say so in the title or abstract
    "2": Does the abstract sum up what was done, found and concluded?
  Introduction:
    "3": What is the background, and what part is the model meant to play?
    "4": What did the study set out to show?
  Methods:
    "5": Were the cases gathered after the study was planned, or before?
    "6":
      text: What kind of goal did the study have?
      facts: [study]
      authors: state the goal
    "7":
      text: Where did the data come from?
      facts: [source]
      authors: state how the data was collected
    "8":
      text: Which cases could take part, and which could not?
      facts: [exclusions]
      authors: state the criteria by which the data was gathered
    "9":
      text: What was done to the images before the model saw them?
      facts: [pixels, preparation]
      authors: add any processing before medlt read the images
    "10":
      text: Was only a part of the data used, and how was it picked?
      facts: [exclusions]
      authors: state any choice of images, slices or regions before medlt read them
    "11": How was the patients' identity removed?
    "12":
      text: What was done where data was missing?
      facts: [missing]
    "13": With what devices and settings were the images taken?
    "14":
      text: How was the true diagnosis established?
      facts: [outcome, labelling]
      authors: describe the reference standard
    "15": Why was that reference standard chosen?
    "16":
      text: Who or what supplied the labels?
      facts: [labelling]
      authors: name the source, and the labellers' training
    "17": How were the test cases labelled?
    "18": How well do the labellers agree with each other, and with themselves?
    "19":
      text: How were the cases divided for training, tuning and testing?
      facts: [partition, held_out]
    "20":
      text: What do the parts never share, such as a patient or a hospital?
      facts: [disjoint, held_out]
    "21":
      text: How many test cases were aimed for, and why?
      facts: [sizes, few_cases]
      authors: state how the size was chosen
    "22":
      text: What is the model, in enough detail to build it again?
      facts: [predictors, training, output]
    "23":
      text: Which software was used, in which versions?
      facts: [software]
    "24":
      text: From which weights did training start?
      facts: [start]
    "25":
      text: How was the model trained?
      only: development
      facts: [in_methods, imbalance, settings]
    "26":
      text: How was the final model picked?
      only: development
      facts: [selection]
      authors: state any choice between this run and others, and on which cases it was made
    "27":
      text: Were several models combined, and how?
      facts: [ensemble]
    "28":
      text: By which figures was the model judged?
      facts: [measures]
    "29":
      text: How was the uncertainty of those figures worked out?
      facts: [uncertainty]
    "30":
      text: Was it checked that the results hold under other conditions?
      facts: [subgroups]
      authors: add any other analysis, such as other seeds or splits
    "31":
      text: Was anything done to explain the model's answers?
      facts: [explanation]
      authors: state which method the paper uses, if any, and how it was checked
    "32":
      text: How did it do on cases from its own source?
      facts: [internal]
    "33":
      text: Was it tested on cases from elsewhere?
      facts: [external]
      authors: say how far the sources differ, or why there was no such test
    "34": If this is a clinical trial, where is it registered?
  Results:
    "35":
      text: How many cases came in, and how many were left out?
      facts: [flow, exclusions]
      authors: add any steps before medlt read the data
    "36":
      text: Who were the patients in each part?
      facts: [characteristics]
      authors: add what the table lacks
    "37":
      text: How well did the model do, and how sure is that?
      facts: [performance]
    "38":
      text: How well does it detect each condition, with intervals?
      facts: [detection]
    "39":
      text: What did it get wrong?
      facts: [failures]
      authors: discuss the errors
  Discussion:
    "40":
      text: Where does the study fall short?
      facts: [limitations, few_cases]
      authors: discuss these and all other limitations
    "41": What does it mean for patients' care?
  Other information:
    "42":
      text: Where are the full protocol and the technical details?
      facts: [settings]
      authors: say where the protocol can be had
    "43":
      text: Can others get the software, the model and the data?
      facts: [stored_model, licence]
      authors: say where each can be had
    "44": Who paid for the study, and what say did they have?
